// A service with two call sites that stall: till.js PORT GATE LINKS ROUNDS WARM_ROUNDS LITTER
// It warms up, and once the file GATE exists, prints how many rounds of each site were slow.
const fs = require('fs');
const net = require('net');

const [port, gate, links, rounds, warmRounds, litter] = process.argv.slice(2);
const slow = [0, 0];
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

function sendPart(link, size) {
  link.write('x'.repeat(size)); // the write
}

function checkout(link) {
  sendPart(link, 3); // checkout's head
  sendPart(link, 5); // checkout's body
}

function round(link, site) {
  // A new closure each time, which the collector soon moves.
  const audit = () => {
    link.write(Buffer.alloc(2)); // audit's head
    link.write(Buffer.alloc(6)); // audit's body
  };
  if (site === 0)
    checkout(link); // calls checkout
  else
    audit(); // calls audit
}

async function play(count, isWarming) {
  const link = net.connect(port, '127.0.0.1').setNoDelay(isWarming);
  let replied;
  const reply = () => new Promise((done) => { replied = done; });
  link.on('data', () => replied());
  sendPart(link, 8);
  await reply();
  for (let i = 0; i < count; i++) {
    const began = Date.now();
    round(link, i % 2);
    await reply();
    slow[i % 2] += !isWarming && Date.now() - began >= 4;
  }
  link.end();
}

async function main() {
  await play(Number(warmRounds), true);
  console.log('ready');
  while (!fs.existsSync(gate))
    await pause(20);
  const littering = setInterval(() => {
    globalThis.kept = Array.from({ length: litter * 20000 }, (_, i) => ({ i }));
  }, 1);
  await Promise.all(Array.from({ length: links }, () => play(Number(rounds), false)));
  clearInterval(littering);
  console.log('slow', ...slow.map(String));
  await pause(60000);
}

main();

// shop.py's application as an event loop, beside a job that stalls.
const net = require('net');
const { once } = require('events');
const { setTimeout: pause } = require('timers/promises');

async function call(link, count) {
  while (count--) {
    link.write('head');
    link.write('8 bytes.');
    await once(link, 'data');
  }
}

async function connect() {
  const link = net.connect(7000, '127.0.0.1');
  await once(link, 'connect');
  return link;
}

connect().then((link) => call(link, 10000));
net.createServer(async (peer) => {
  const link = await connect();
  peer.on('data', async (request) => {
    await pause(60);
    await call(link, request[0]);
    peer.write('!');
  });
}).listen(8000, '127.0.0.1', () => console.log('ready'));

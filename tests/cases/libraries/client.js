// client.js PORT bad|fixed tls|mqtt: prints each round's milliseconds.
const [port, variant, library] = process.argv.slice(2);
const fixed = variant === 'fixed';
const once = (emitter, name) => new Promise((resolve) => emitter.once(name, resolve));
const pause = () => new Promise((resolve) => setTimeout(resolve, 1));

async function overTls() {
  const socket = require('tls').connect({ host: '127.0.0.1', port, rejectUnauthorized: false });
  if (fixed) socket.setNoDelay(true);
  await once(socket, 'secureConnect');
  return async () => {
    socket.write('head');
    await pause();
    socket.write('8 bytes.');
    await once(socket, 'data');
  };
}

async function overMqtt() {
  const client = require('/usr/share/nodejs/mqtt').connect(`mqtt://127.0.0.1:${port}`);
  if (fixed) client.on('connect', () => client.stream.setNoDelay(true));
  await once(client, 'connect');
  return async () => {
    client.publish('reading', '1');
    await pause();
    await new Promise((resolve) => client.publish('command', '1', { qos: 1 }, resolve));
  };
}

(library === 'tls' ? overTls : overMqtt)().then(async (ask) => {
  for (let i = 0; i < 9; i++) {
    const began = performance.now();
    await ask();
    console.log(performance.now() - began);
  }
  process.exit();
});

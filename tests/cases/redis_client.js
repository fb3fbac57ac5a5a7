const { once } = require('events');
const [variant, port, rounds] = process.argv.slice(2);

(async () => {
  const link = require('net').connect(Number(port), '127.0.0.1');
  await once(link, 'connect');
  const value = 'v'.repeat(200);
  for (let i = 0; i < Number(rounds); i++) {
    const began = performance.now();
    if (variant === 'fixed') link.cork();
    link.write(`*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$${value.length}\r\n`);
    link.write(value);
    link.write('\r\n');
    if (variant === 'fixed') link.uncork();
    const [reply] = await once(link, 'data');
    if (String(reply) !== '+OK\r\n') throw new Error(String(reply));
    console.log(String(performance.now() - began));
  }
  link.end();
})();

// A client that splits its requests. Its server is in the same process, and never holds a reply.
const net = require('net');

const server = net.createServer({ noDelay: true }, (peer) => {
  let received = 0;
  peer.on('data', (data) => (received += data.length) % 12 || peer.write('ok'));
});

function sendBody(socket) {
  socket.write('8 bytes.');
}

function ask(socket) {
  socket.write('head');
  sendBody(socket);
}

server.listen(0, '127.0.0.1', () => {
  const socket = net.connect(server.address().port, '127.0.0.1', () => ask(socket));
  let rounds = 12;
  socket.on('data', () => (--rounds ? ask(socket) : process.exit(0)));
});

// server.js PORT bad|fixed: answers in parts, which res.write queues.
require('http').createServer({ noDelay: process.argv[3] === 'fixed' }, (request, response) => {
  response.setHeader('Content-Length', 2);
  response.write('o');
  setTimeout(() => response.write('k', () => response.end()), 1);
}).listen(process.argv[2], '127.0.0.1');

# web.rb PORT bad|fixed LIBRARY: a client that prints each round's milliseconds, or a server.
port, variant, library = ARGV
fixed = variant == 'fixed'
url = "http://127.0.0.1:#{port}"
require library

case library
when 'webrick'
  cure = { AcceptCallback: ->(socket) { socket.to_io.setsockopt(:TCP, :NODELAY, 1) } }
  server = WEBrick::HTTPServer.new(BindAddress: '127.0.0.1', Port: port, AccessLog: [],
                                   **(fixed ? cure : {}))
  server.mount_proc('/') { |_, response| response.body = 'ok' }
  server.start
when 'excon'
  web = Excon.new(url, persistent: true, tcp_nodelay: fixed)
  ask = -> { %w[head body].then { |parts| web.post(request_block: -> { parts.shift.to_s }) } }
when 'http'
  web = (fixed ? HTTP.nodelay : HTTP).persistent(url).headers('Transfer-Encoding' => 'chunked')
  ask = -> { web.post('/', body: %w[head body]).to_s } # the held write
end
9.times do
  began = Time.now
  ask.call
  puts (Time.now - began) * 1000
end

# shop.py's application under Puma.
require 'socket'

run(lambda do |env|
  link = Thread.current[:link] ||= TCPSocket.new('127.0.0.1', 7000)
  env['QUERY_STRING'].to_i.times do
    link.write('head')
    link.write('8 bytes.') # the held write
    link.read(2)
  end
  [200, { 'content-length' => '1' }, ['!']]
end)

# Takes the connection over, as a WebSocket does, and answers each byte in two writes.
run(lambda do |env|
  link = env['rack.hijack'].call
  link.write('ready')
  %w[head body].each { |part| link.write(part) } while link.read(1)
end)

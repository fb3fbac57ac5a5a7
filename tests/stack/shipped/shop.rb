require "socket"

def save(link)
  link.write("head")
  link.write("body") # the held write
  link.read(8)
end

def main
  link = TCPSocket.new("127.0.0.1", 7000)
  8.times { save(link) }
  sleep 0.3
end

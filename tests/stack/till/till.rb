# A service with two call sites that stall: till.rb PORT GATE LINKS ROUNDS WARM_ROUNDS LITTER
# It warms up, and once the file GATE exists, prints how many rounds of each site were slow.
require "socket"

PORT, _, LINKS, ROUNDS, WARM_ROUNDS, LITTER = ARGV.map(&:to_i)
SLOW = [0, 0]

def sendPart(link, size)
  link.write("x" * size) # the write
end

def checkout(link)
  sendPart(link, 3) # checkout's head
  sendPart(link, 5) # checkout's body
end

def audit(link)
  # Enough code before the writes for Ruby to index their lines in its longer form.
  sizes = [link.nil?, link.frozen?, link.closed?, link.sync].map(&:to_s).map(&:size).sort.reverse
  sizes = sizes.first(2).map(&:succ).map(&:pred).map(&:abs).map(&:to_i).uniq.compact.flatten.dup
  link.write("xx") # audit's head
  link.write("xxxxxx") # audit's body
  sizes
end

def round(link, site)
  if site == 0
    checkout(link) # calls checkout
  else
    audit(link) # calls audit
  end
  link.read(8)
end

def play(rounds, is_warming)
  link = TCPSocket.new("127.0.0.1", PORT)
  link.setsockopt(:TCP, :NODELAY, is_warming ? 1 : 0)
  sendPart(link, 8)
  link.read(8)
  rounds.times do |i|
    began = Time.now
    Fiber.new { round(link, i % 2) }.resume
    SLOW[i % 2] += 1 if !is_warming && Time.now - began > 0.005
  end
  link.close
end

$stdout.sync = true
play(WARM_ROUNDS, true)
puts "ready"
sleep 0.02 until File.exist?(ARGV[1])
threads = Array.new(LINKS) { Thread.new { play(ROUNDS, false) } }
while threads.any?(&:alive?)
  Array.new(LITTER * 5000) { "x" * 50 }
  sleep 0.001
end
puts "slow #{SLOW.join(' ')}"
sleep 60

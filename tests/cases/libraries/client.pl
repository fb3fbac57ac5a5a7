# client.pl PORT bad|fixed: a request in two writes. Prints each round's milliseconds.
use strict;
use IO::Socket::INET;
use Time::HiRes 'time';

my $socket = IO::Socket::INET->new("127.0.0.1:$ARGV[0]");
setsockopt($socket, Socket::IPPROTO_TCP, Socket::TCP_NODELAY, 1) if $ARGV[1] eq 'fixed';
for (1 .. 9) {
    my $began = time;
    syswrite($socket, 'head');
    syswrite($socket, '8 bytes.');
    sysread($socket, my $reply, 2);
    print((time - $began) * 1000, "\n");
}

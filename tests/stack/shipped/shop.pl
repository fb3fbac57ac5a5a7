use IO::Socket::INET;
my $link = IO::Socket::INET->new("127.0.0.1:7000");
for (1 .. 8) {
    syswrite($link, "head");
    syswrite($link, "body");
    sysread($link, my $reply, 8);
}
select(undef, undef, undef, 0.3);

<?php
// server.php PORT bad|fixed: answers each byte in two writes.
$server = stream_socket_server("tcp://127.0.0.1:$argv[1]", $code, $text,
    STREAM_SERVER_BIND | STREAM_SERVER_LISTEN,
    stream_context_create(['socket' => ['tcp_nodelay' => $argv[2] == 'fixed']]));
for ($link = stream_socket_accept($server); fread($link, 1);) {
    fwrite($link, 'head');
    fwrite($link, 'body');
}

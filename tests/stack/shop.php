<?php
// A client whose two bad call sites share a helper: shop.php PORT main ROUNDS
// Prints the size of the second write of each round that was slow.

function send_part($link, $size)
{
    fwrite($link, str_repeat('x', $size)); // the write
}

function café($link)
{
    send_part($link, 4); // café's head
    send_part($link, 8); // café's body
    fread($link, 2);
}

class Audit
{
    public function __construct($link)
    {
        fwrite($link, '12345'); // audit's head
        array_map(function ($text) use ($link) {
            fwrite($link, $text); // audit's body
        }, ['1234567']);
        fread($link, 2);
    }
}

function play($port, $rounds)
{
    $link = stream_socket_client("tcp://127.0.0.1:$port");
    for ($number = 0; $number < $rounds; $number++) {
        for ($i = 0; $i < 5; $i++) {
            fwrite($link, str_repeat('x', 12));
            fread($link, 2);
        }
        $began = microtime(true);
        if ($number % 3) {
            café($link); // calls café
        } else {
            new Audit($link); // calls audit
        }
        echo $number % 3 ? 8 : 7, ' ', round((microtime(true) - $began) * 1000, 1), "\n";
    }
    usleep(200000);
}

play($argv[1] ?? $_SERVER['PORT'], $argv[3] ?? $_SERVER['ROUNDS']);

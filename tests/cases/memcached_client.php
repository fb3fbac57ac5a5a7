<?php
[, $variant, $port, $rounds] = $argv;
$cache = new Memcached();
if ($variant === 'fixed') $cache->setOption(Memcached::OPT_TCP_NODELAY, true);
$cache->addServer('127.0.0.1', (int) $port);
foreach (range(1, (int) $rounds) as $round) {
    $began = hrtime(true);
    $cache->setOption(Memcached::OPT_NOREPLY, true);
    $cache->set('visit', "number $round");
    $cache->setOption(Memcached::OPT_NOREPLY, false);
    if ($cache->get('visit') !== "number $round") exit(1);
    echo (hrtime(true) - $began) / 1e6, "\n";
}

<?php
$cache = new Memcached();
$cache->addServer('127.0.0.1', 11211);
$cache->get('visit');
for ($i = 0; $i < $_SERVER['QUERY_STRING']; $i++) {
    $cache->setOption(Memcached::OPT_NOREPLY, true);
    $cache->set('visit', "number $i");
    $cache->setOption(Memcached::OPT_NOREPLY, false);
    $cache->get('visit'); // the held write
}
echo '!';

// pipeline PORT bad|fixed: flushes one command with redigo, and sends another. Prints each round's
// milliseconds.
package main

import (
	"fmt"
	"net"
	"os"
	"time"

	"github.com/gomodule/redigo/redis"
)

func main() {
	link, err := net.Dial("tcp", "127.0.0.1:"+os.Args[1])
	if err != nil {
		panic(err)
	}
	link.(*net.TCPConn).SetNoDelay(os.Args[2] == "fixed")
	cache := redis.NewConn(link, 0, 0)
	for i := 0; i < 9; i++ {
		began := time.Now()
		cache.Send("PING")
		cache.Flush()
		cache.Do("PING") // the held write
		fmt.Println(time.Since(began).Seconds() * 1000)
	}
}

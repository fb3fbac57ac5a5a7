// client PORT bad|fixed: a request in two writes. Prints each round's milliseconds.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

func main() {
	link, err := net.Dial("tcp", "127.0.0.1:"+os.Args[1])
	if err != nil {
		panic(err)
	}
	link.(*net.TCPConn).SetNoDelay(os.Args[2] == "fixed")
	for i := 0; i < 9; i++ {
		began := time.Now()
		link.Write([]byte("head"))
		link.Write([]byte("8 bytes."))
		io.ReadFull(link, make([]byte, 2))
		fmt.Println(time.Since(began).Seconds() * 1000)
	}
}

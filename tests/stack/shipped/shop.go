package main

import (
	"io"
	"net"
	"time"
)

func save(link net.Conn) {
	link.Write([]byte("head"))
	link.Write([]byte("body")) // the held write
	io.ReadFull(link, make([]byte, 8))
}

func main() {
	link, _ := net.Dial("tcp", "127.0.0.1:7000")
	link.(*net.TCPConn).SetNoDelay(false)
	for i := 0; i < 8; i++ {
		save(link)
	}
	time.Sleep(300 * time.Millisecond)
}

// shop.py's application in goroutines, beside a job that stalls.
package main

import (
	"fmt"
	"net"
	"time"
)

func connect() net.Conn {
	link, _ := net.Dial("tcp", "127.0.0.1:7000")
	link.(*net.TCPConn).SetNoDelay(false)
	return link
}

func call(link net.Conn, count int) {
	for ; count > 0; count-- {
		link.Write([]byte("head"))
		link.Write([]byte("8 bytes."))
		link.Read(make([]byte, 2))
	}
}

func handle(peer net.Conn) {
	link, request := connect(), make([]byte, 1)
	for count, _ := peer.Read(request); count > 0; count, _ = peer.Read(request) {
		time.Sleep(60 * time.Millisecond)
		call(link, int(request[0]))
		peer.Write([]byte("!"))
	}
}

func main() {
	listener, _ := net.Listen("tcp", "127.0.0.1:8000")
	go call(connect(), 10000)
	fmt.Println("ready")
	for {
		peer, _ := listener.Accept()
		go handle(peer)
	}
}

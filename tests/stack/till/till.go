// A service with two call sites that stall: till PORT GATE LINKS ROUNDS WARM_ROUNDS LITTER
// It warms up, and once the file GATE exists, prints how many rounds of each site were slow.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

var (
	slow    [2]int32
	playing int32
	litter  []int
)

func sendPart(link net.Conn, size int) {
	link.Write(make([]byte, size)) // the write
}

func checkout(link net.Conn) {
	sendPart(link, 3) // checkout's head
	sendPart(link, 5) // checkout's body
}

func audit(link net.Conn) {
	link.Write(make([]byte, 2)) // audit's head
	link.Write(make([]byte, 6)) // audit's body
}

func round(link net.Conn, site int) {
	if site == 0 {
		checkout(link) // calls checkout
	} else {
		audit(link) // calls audit
	}
	io.ReadFull(link, make([]byte, 8))
}

func play(rounds int) {
	link, _ := net.Dial("tcp", "127.0.0.1:"+os.Args[1])
	link.(*net.TCPConn).SetNoDelay(false)
	sendPart(link, 8)
	io.ReadFull(link, make([]byte, 8))
	for i := 0; i < rounds; i++ {
		began := time.Now()
		round(link, i%2)
		if time.Since(began) > 5*time.Millisecond {
			atomic.AddInt32(&slow[i%2], 1)
		}
	}
	atomic.AddInt32(&playing, -1)
}

func number(index int) int {
	value, _ := strconv.Atoi(os.Args[index])
	return value
}

func main() {
	fmt.Println("ready")
	for _, err := os.Stat(os.Args[2]); err != nil; _, err = os.Stat(os.Args[2]) {
		time.Sleep(20 * time.Millisecond)
	}
	playing = int32(number(3))
	for i := 0; i < number(3); i++ {
		go play(number(4))
	}
	for ; atomic.LoadInt32(&playing) > 0; time.Sleep(time.Millisecond) {
		for i := 0; i < number(6)*5000; i++ {
			litter = make([]int, 64)
		}
	}
	fmt.Println("slow", slow[0], slow[1])
	time.Sleep(time.Minute)
}

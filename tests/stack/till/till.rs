// A service with two call sites that stall: till PORT GATE LINKS ROUNDS WARM_ROUNDS LITTER
// It warms up, and once the file GATE exists, prints how many rounds of each site were slow.
#![allow(non_snake_case)]
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

fn sendPart(link: &mut TcpStream, size: usize) {
    link.write_all(&vec![0; size]).unwrap(); // the write
}

fn checkout(link: &mut TcpStream) {
    sendPart(link, 3); // checkout's head
    sendPart(link, 5); // checkout's body
}

fn audit(link: &mut TcpStream) {
    link.write_all(&[0; 2]).unwrap(); // audit's head
    link.write_all(&[0; 6]).unwrap(); // audit's body
}

fn round(link: &mut TcpStream, site: usize) {
    if site == 0 {
        checkout(link); // calls checkout
    } else {
        audit(link); // calls audit
    }
    link.read_exact(&mut [0; 8]).unwrap();
}

fn number(index: usize) -> usize {
    std::env::args().nth(index).unwrap().parse().unwrap()
}

fn play() -> [usize; 2] {
    let mut link = TcpStream::connect(("127.0.0.1", number(1) as u16)).unwrap();
    let mut slow = [0, 0];
    sendPart(&mut link, 8);
    link.read_exact(&mut [0; 8]).unwrap();
    for i in 0..number(4) {
        let began = Instant::now();
        round(&mut link, i % 2);
        slow[i % 2] += (began.elapsed().as_millis() >= 5) as usize;
    }
    slow
}

fn main() {
    println!("ready");
    while std::fs::metadata(std::env::args().nth(2).unwrap()).is_err() {
        std::thread::sleep(Duration::from_millis(20));
    }
    let threads: Vec<_> = (0..number(3)).map(|_| std::thread::spawn(play)).collect();
    let slow = threads.into_iter().map(|thread| thread.join().unwrap());
    let (checkouts, audits) = slow.fold((0, 0), |sum, each| (sum.0 + each[0], sum.1 + each[1]));
    println!("slow {} {}", checkouts, audits);
    std::thread::sleep(Duration::from_secs(60));
}

// client PORT bad|fixed: a request in two writes. Prints each round's milliseconds.
use std::io::{Read, Write};

fn main() -> std::io::Result<()> {
    let words: Vec<String> = std::env::args().collect();
    let mut stream = std::net::TcpStream::connect(format!("127.0.0.1:{}", words[1]))?;
    if words[2] == "fixed" {
        stream.set_nodelay(true)?;
    }
    for _ in 0..9 {
        let began = std::time::Instant::now();
        stream.write_all(b"head")?;
        stream.write_all(b"8 bytes.")?;
        stream.read_exact(&mut [0; 2])?;
        println!("{}", began.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(())
}

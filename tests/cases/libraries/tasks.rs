// tasks PORT bad|fixed: a request in two writes, under Tokio. Prints each round's milliseconds.
use tokio::io::{AsyncReadExt, AsyncWriteExt};

async fn ask(port: u16, fixed: bool) -> std::io::Result<()> {
    let mut link = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
    link.set_nodelay(fixed)?;
    for _ in 0..9 {
        let began = std::time::Instant::now();
        link.write_all(b"head").await?;
        link.write_all(b"8 bytes.").await?; // the held write
        link.read_exact(&mut [0; 2]).await?;
        println!("{}", began.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(())
}

fn main() -> std::io::Result<()> {
    let words: Vec<String> = std::env::args().collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    runtime.block_on(ask(words[1].parse().unwrap(), words[2] == "fixed"))
}

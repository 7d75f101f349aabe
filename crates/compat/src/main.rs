//! The *driver*: a program like a user's, which the compatibility tests build twice, on the present library and on the
//! released one. So it can use only what the release has.
//!
//! It is run as `driver URL GATES COMMAND [ARGUMENT]...`, and prints a line for each thing that happens. A *gate* is a
//! named switch that jobs and commands wait for. A test opens one by making a file of that name in the directory
//! `GATES`.

mod commands;
mod jobs;
mod worker;

use std::env;
use std::error::Error;
use std::path::Path;
use std::time::SystemTime;

use rillwork::Client;

type Outcome = Result<(), Box<dyn Error>>;

#[tokio::main(worker_threads = 2)]
async fn main() -> Outcome {
    let args: Vec<&'static str> = env::args().skip(1).map(|arg| &*arg.leak()).collect();
    let [url, gates, ref command @ ..] = args[..] else {
        return Err("usage: driver URL GATES COMMAND [ARGUMENT]...".into());
    };
    let (client, gates) = (Client::connect(url).await?, Gates(Path::new(gates)));
    match *command {
        ["version"] => note("version", env!("CARGO_PKG_VERSION"), ""),
        ["work"] => worker::run(client, gates).await?,
        ["declare"] => commands::declare(&client).await?,
        ["enqueue", ref names @ ..] => commands::enqueue(&client, names).await?,
        ["batch", callback, ref names @ ..] => commands::batch(&client, callback, names).await?,
        ["trickle", until, ref stems @ ..] => {
            commands::trickle(&client, stems, || gates.is_open(until)).await?;
        }
        ["cancel", ref handles @ ..] => commands::cancel(&client, handles).await?,
        ["look", ref handles @ ..] => commands::look(&client, handles).await?,
        ["hurry"] => commands::hurry(&client).await?,
        ["replay", ref handles @ ..] => commands::replay(&client, handles).await?,
        _ => return Err(format!("cannot understand {command:?}").into()),
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Gates(&'static Path);

impl Gates {
    fn is_open(self, gate: &str) -> bool {
        self.0.join(gate).exists()
    }
}

/// Prints one event. Its timestamp lets a test put the lines of several processes in order.
fn note(event: &str, subject: &str, detail: &str) {
    let micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    println!("{micros}\t{event}\t{subject}\t{detail}");
}

use rillwork::Worker;

struct Mailer;

fn main() {
    let _ = Worker::new("mailers").register(Mailer);
}

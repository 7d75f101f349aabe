use rillwork::Client;

struct Welcome;

fn enqueue(client: &Client) {
    let _ = client.enqueue(Welcome);
}

fn main() {}

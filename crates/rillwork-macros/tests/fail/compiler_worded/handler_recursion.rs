use rillwork::{Handler, Job};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Job)]
struct Welcome;

#[derive(Handler)]
#[handler(job = Welcome, method = handle)]
struct Mailer;

fn main() {}

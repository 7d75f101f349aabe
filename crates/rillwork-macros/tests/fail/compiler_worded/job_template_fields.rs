use rillwork::Job;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Order {
    id: u64,
}

#[derive(Serialize, Deserialize, Job)]
#[job(key = "{order.number}")]
struct UnknownNestedField {
    order: Order,
}

#[derive(Serialize, Deserialize, Job)]
#[job(unique = "{order}")]
struct NoDisplay {
    order: Order,
}

fn main() {}

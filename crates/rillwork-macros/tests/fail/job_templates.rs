use rillwork::Job;

#[derive(Job)]
#[job(key = "tenant-{tenant}")]
struct Case1 {
    id: u8,
    r#type: u8,
}

#[derive(Job)]
#[job(unique = "{1}")]
struct Case2(u8);

#[derive(Job)]
#[job(key = "{id}")]
struct Case3;

#[derive(Job)]
#[job(key = "order-{0")]
struct Case4(u8);

#[derive(Job)]
#[job(key = "{0-{0}")]
struct Case5(u8);

#[derive(Job)]
#[job(key = "order-0}")]
struct Case6(u8);

#[derive(Job)]
#[job(unique = "")]
struct Case7;

#[derive(Job)]
#[job(key = "order-{}")]
struct Case8(u8);

#[derive(Job)]
#[job(key = "{0:04}")]
struct Case9(u8);

#[derive(Job)]
#[job(key = "{self.0}")]
struct Case10(u8);

#[derive(Job)]
#[job(key = "{0.len()}")]
struct Case11(u8);

#[derive(Job)]
#[job(unique = "{id}")]
enum Case12 {
    One { id: u8 },
}

#[derive(Job)]
#[job(key = id)]
struct Case13 {
    id: u8,
    r#type: u8,
}

#[derive(Job)]
#[job(unique)]
struct Case14;

fn main() {}

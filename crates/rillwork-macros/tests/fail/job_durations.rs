use rillwork::Job;

#[derive(Job)]
#[job(timeout = "30")]
struct Case1;

#[derive(Job)]
#[job(backoff = "soon")]
struct Case2;

#[derive(Job)]
#[job(backoff = "-1s")]
struct Case3;

#[derive(Job)]
#[job(timeout = "0s")]
struct Case4;

#[derive(Job)]
#[job(timeout = 30s)]
struct Case5;

#[derive(Job)]
#[job(backoff = 5)]
struct Case6;

fn main() {}

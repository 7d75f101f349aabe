use rillwork::Job;

#[derive(Job)]
#[job(kind = welcome)]
struct Case1;

#[derive(Job)]
#[job(aliases = "old")]
struct Case2;

#[derive(Job)]
#[job(groups = ["a", 2])]
struct Case3;

#[derive(Job)]
#[job(max_retries = "5")]
struct Case4;

#[derive(Job)]
#[job(max_retries = -1)]
struct Case5;

#[derive(Job)]
#[job(max_retries = 5k)]
struct Case6;

#[derive(Job)]
#[job(max_retries = 4294967296)]
struct Case7;

#[derive(Job)]
#[job(output = "String")]
struct Case8;

#[derive(Job)]
#[job(output = 5)]
struct Case9;

fn main() {}

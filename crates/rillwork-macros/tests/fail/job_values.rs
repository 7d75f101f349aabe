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

#[derive(Job)]
#[job(shards = 0)]
struct Case10;

#[derive(Job)]
#[job(shards = 257)]
struct Case11;

#[derive(Job)]
#[job(shards = 65537)]
struct Case12;

#[derive(Job)]
#[job(shards = "8")]
struct Case13;

fn main() {}

use rillwork::Job;

#[derive(Job)]
#[job(retries = 5)]
struct Case1;

#[derive(Job)]
#[job(timout = "1s")]
struct Case2;

#[derive(Job)]
#[job(alias = "old")]
struct Case3;

#[derive(Job)]
#[job(colour = "red")]
struct Case4;

#[derive(Job)]
#[job(kind = "a", kind = "b")]
struct Case5;

#[derive(Job)]
#[job(queue = "a")]
#[job(queue = "b")]
struct Case6;

#[derive(Job)]
#[job(kind)]
struct Case7;

#[derive(Job)]
#[job(aliases("old"))]
struct Case8;

#[derive(Job)]
#[job(kind = "a" queue = "b")]
struct Case9;

#[derive(Job)]
#[job("welcome")]
struct Case10;

#[derive(Job)]
#[job]
struct Case11;

fn main() {}

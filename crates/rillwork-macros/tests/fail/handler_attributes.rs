use rillwork::Handler;

#[derive(Handler)]
struct NoAttribute;

#[derive(Handler)]
#[handler(job = Welcome)]
struct NoMethod;

#[derive(Handler)]
#[handler(method = send)]
struct NoJob;

#[derive(Handler)]
#[handler(job = Welcome, method = send)]
#[handler(job = Welcome, method = resend)]
struct SameJobTwice;

#[derive(Handler)]
#[handler(job = Welcome, metod = send)]
struct Misspelt;

#[derive(Handler)]
#[handler(job = Welcome, method = "send")]
struct Quoted;

#[derive(Handler)]
#[handler(job = Welcome, method = Self::send)]
struct Qualified;

#[derive(Handler)]
struct OnField(#[handler(job = Welcome, method = send)] u8);

fn main() {}

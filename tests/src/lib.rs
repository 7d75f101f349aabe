//! The tests of the whole library are in `suite/`. This crate compiles the programs in the docs.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/getting-started.md")]
struct GettingStarted;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guarantees.md")]
struct Guarantees;

#[cfg(doctest)]
#[doc = include_str!("../../docs/flow-control.md")]
struct FlowControl;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tenants.md")]
struct Tenants;

#[cfg(doctest)]
#[doc = include_str!("../../docs/finding.md")]
struct Finding;

#[cfg(doctest)]
#[doc = include_str!("../../docs/composing.md")]
struct Composing;

#[cfg(doctest)]
#[doc = include_str!("../../docs/codecs.md")]
struct Codecs;

#[cfg(doctest)]
#[doc = include_str!("../../docs/schedules.md")]
struct Schedules;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Testing;

#[cfg(doctest)]
#[doc = include_str!("../../docs/deployment.md")]
struct Deployment;

#[cfg(doctest)]
#[doc = include_str!("../../docs/other-languages.md")]
struct OtherLanguages;

#[cfg(doctest)]
#[doc = include_str!("../../docs/workflows.md")]
struct Workflows;

#[cfg(doctest)]
#[doc = include_str!("../../docs/sql.md")]
struct Sql;

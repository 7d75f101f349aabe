//! The style sheets, the scripts and the icon, which are part of the binary.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Arc, LazyLock},
};

use axum::{Router, http::header, routing::get};

use crate::{
    App,
    visit::{Link, Visit},
};

const STYLE: &str = concat!(
    include_str!("../assets/frame.css"),
    include_str!("../assets/parts.css"),
    include_str!("../assets/charts.css"),
    include_str!("../assets/tree.css"),
);

/// A name, its media type, and its text.
const ASSETS: [(&str, &str, &str); 6] = [
    ("style.css", "text/css; charset=utf-8", STYLE),
    ("live.js", "text/javascript; charset=utf-8", include_str!("../assets/live.js")),
    ("morph.js", "text/javascript; charset=utf-8", include_str!("../assets/morph.js")),
    ("controls.js", "text/javascript; charset=utf-8", include_str!("../assets/controls.js")),
    ("scan.js", "text/javascript; charset=utf-8", include_str!("../assets/scan.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// In every asset's URL, so that browsers can keep them until they change.
static VERSION: LazyLock<u64> =
    LazyLock::new(|| BuildHasherDefault::<DefaultHasher>::default().hash_one(ASSETS));

pub(crate) fn routes() -> Router<Arc<App>> {
    ASSETS.into_iter().fold(Router::new(), |routes, (name, media_type, text)| {
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CACHE_CONTROL, "private, max-age=31536000, immutable"),
        ];
        routes.route(&format!("/{name}"), get(async move || (headers, text)))
    })
}

pub(crate) fn link(visit: &Visit, name: &str) -> Link {
    visit.link(name).with("v", format_args!("{:x}", *VERSION))
}

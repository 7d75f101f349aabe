//! Line icons on a grid of 24 units.

use maud::{Markup, Render, html};

#[derive(Clone, Copy)]
pub(crate) enum Icon {
    Layers,
    People,
    Servers,
    Play,
    Clock,
    Pause,
    Calendar,
    Warning,
    Search,
    Check,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        let path = match self {
            Self::Layers => "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5",
            Self::People => {
                "M5.5 8a3.5 3.5 0 1 0 7 0 3.5 3.5 0 1 0-7 0M2.5 20a6.5 6 0 0 1 13 0M16 4.8a3.5 3.5 0 0 1 0 6.4M18 14.6a6.5 6 0 0 1 3.5 5.4"
            }
            Self::Servers => "M4 4h16v6.5H4zM4 13.5h16V20H4zM7.5 7.25h1M7.5 16.75h1",
            Self::Play => "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M10 8.5v7l5.5-3.5z",
            Self::Clock => "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M12 7v5l3.5 2",
            Self::Pause => "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M10 9v6M14 9v6",
            Self::Calendar => "M4 5.5h16V20H4zM4 10h16M8.5 3v4M15.5 3v4",
            Self::Warning => "M12 4l9.5 16h-19zM12 10v4.5M12 17.2v.1",
            Self::Search => "M4 10.5a6.5 6.5 0 1 0 13 0 6.5 6.5 0 1 0-13 0M15.5 15.5L20 20",
            Self::Check => "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M8 12.5l3 3 5-6.5",
        };
        html! { svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(path) {} } }
    }
}

//! The markup that pages share. `maud` escapes every value, and nothing here turns that off.

mod chart;
mod icon;
mod json;
mod layout;
mod parts;
mod text;

pub(crate) use self::{
    chart::{charts, sparkline},
    icon::Icon,
    json::{payload_preview, pretty_json},
    layout::{Screen, Tab, respond},
    parts::{
        Tone, badge, empty, group_title, health, job_cell, left_out, pager, picker, tiles,
        unreadable,
    },
    text::{counted, length, moment, number, percent, quantity, rates, relative},
};

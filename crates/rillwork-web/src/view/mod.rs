//! The markup that pages share. `maud` escapes every value, and nothing here turns that off.

mod chart;
mod forms;
mod health;
mod icon;
mod json;
mod layout;
mod parts;
mod progress;
mod text;

pub(crate) use self::{
    chart::{charts, sparkline},
    forms::{
        ask_button, buttons, change_button, change_form, count_field, rate_fields, seconds_field,
    },
    health::{cause_badge, findings_card, findings_list, health, unreadable},
    icon::Icon,
    json::{payload_preview, pretty_json},
    layout::{Screen, Tab, respond},
    parts::{
        Tone, badge, empty, filter, group_title, job_cell, left_out, pager, past_the_end, picker,
        tiles,
    },
    progress::progress_in_words,
    text::{counted, exact_length, length, moment, number, percent, quantity, rates, relative},
};

use std::path::PathBuf;

use testbed::Server;
use testbed::redis::{FromRedisValue, Value};

use super::Sources;
use crate::workspace::{self, read};

fn store() -> PathBuf {
    workspace::root().join("crates/rillwork/src/store")
}

fn of(files: &[(&str, &str)]) -> Sources {
    let mut sources = Sources::read(&store().join("net")).unwrap();
    for (name, text) in files {
        sources.insert(name, text);
    }
    sources
}

const SUMS: &str = "local sums = {}\n
local function twice(n)\n  return 2 * n\nend\n
function sums.double(n)\n  return twice(n)\nend\n
function sums.never_called()\n  return require('absent')\nend\n
return sums";

#[test]
fn a_script_ships_only_what_it_uses() {
    let script = "-- Keys: none.\nlocal sums = require('sums')\nreturn sums.double(4)";
    let text = of(&[("sums", SUMS), ("main", script)]).link("main").unwrap().text;
    assert!(!text.contains("never_called"), "{text}");
    assert_eq!(Server::start().query::<u32>(&["EVAL", &text, "0"]), 8);
}

#[test]
fn an_unknown_name_is_refused_with_its_file_and_line() {
    for (last_line, wanted) in [
        ("return require('some').double(1)", "main.lua:3: there is no module some"),
        ("return sums.treble(1)", "main.lua:3: `sums` has no `treble`"),
        ("return sums.never_called()", "sums.lua:12: there is no module absent"),
    ] {
        let script = format!("-- Keys: none.\nlocal sums = require('sums')\n{last_line}");
        let refusal = of(&[("sums", SUMS), ("main", &script)]).link("main").err();
        assert_eq!(refusal.as_deref(), Some(wanted));
    }
}

/// Lua allows a function 200 locals at a time. A linked script has two outer functions that could run out: the script
/// itself, and `run_module`, in which each module is a block.
#[test]
fn every_script_has_a_hundred_locals_to_spare() {
    let (server, sources) = (Server::start(), Sources::read(&store()).unwrap());
    let loads = |text: &str, spare: usize| {
        let locals = "local _ ".repeat(spare);
        let text = text.replacen("run_module(name)\n", &format!("run_module(name) {locals}\n"), 1);
        server.try_query::<String>(&["SCRIPT", "LOAD", &format!("{locals}{text}")])
    };
    for script in sources.scripts() {
        let text = sources.link(script).unwrap().text;
        assert_eq!(loads(&text, 100).err(), None, "{script}");
        assert!(loads(&text, 200).is_err(), "{script}");
    }
    assert!(sources.scripts().count() > 30);
}

const SHELF: &str = "local shelf = {}
function shelf:locate(group, wanted)
  local job = redis.call('HGET', group.prefix .. 'shelf', wanted.id)
  return job and { row = self, id = wanted.id, job = job, state = 'waiting' } or nil
end
function shelf:remove(group, from)
  require('script/commit').write('HDEL', group.prefix .. 'shelf', from.id)
end
function shelf:count(group, counts)
  counts.waiting = counts.waiting + redis.call('HLEN', group.prefix .. 'shelf')
end
function shelf:list()
  return {}
end
function shelf:drop(group)
  require('script/commit').write('UNLINK', group.prefix .. 'shelf')
end
return shelf";

#[test]
fn a_new_place_takes_one_row_and_one_module() {
    fn item<T: FromRedisValue>(reply: &Value, path: &[usize]) -> T {
        let item = path.iter().fold(reply, |list, &at| &list.as_sequence().unwrap()[at]);
        T::from_redis_value_ref(item).unwrap()
    }
    let row = "local ROWS = {\n  { name = 'SHELF', module = 'shelf', is_shared = false },";
    let places = read(&store().join("lifecycle/places.lua")).unwrap();
    let mut sources = Sources::read(&store()).unwrap();
    sources.insert("lifecycle/places", &places.replace("local ROWS = {", row));
    sources.insert("shelf", SHELF);

    let (server, shelf) = (Server::start(), "p:{q}:group:g:shelf");
    let call = |script: &str, args: &[&str]| -> Value {
        server
            .query(&[&["EVAL", &sources.link(script).unwrap().text, "1", "p:{q}:"], args].concat())
    };
    let [first, second] = ["1", "2"].map(|end| format!("018d0cfe-2bd2-7514-a047-62ffe8d03c3{end}"));
    let state =
        || item::<String>(&call("lifecycle/status", &["g", &first, "2", "", "full"]), &[1, 0, 2]);
    let waiting = || item::<u32>(&call("inspect/stats", &["g"]), &[0]);
    call("queues/declare", &["2", "0", "0", "0", "0", "g"]);
    server.run(&["HSET", shelf, &first, "a job", &second, "another"]);
    assert_eq!((state().as_str(), waiting()), ("waiting", 2));

    call("lifecycle/cancel", &[&first, "2", ""]);
    assert_eq!((state().as_str(), waiting()), ("cancelled", 1));

    let mut cursor = vec!["1".to_owned()];
    while let Some(next) = cursor.pop() {
        cursor = item(&call("queues/delete_group", &["g", &next]), &[1]);
    }
    assert!(!server.query::<bool>(&["EXISTS", shelf]));
}

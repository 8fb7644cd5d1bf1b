//! Writes a web server's log, takes it apart with `regex`, and passes the records through `serde_json`.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use regex::bytes::{Regex, RegexSet};
use serde_json::{Value, json};

const BATCH: usize = 500;
const WORDS: [&str; 8] = ["users", "orders", "static", "search", "cart", "images", "reviews", "admin"];
const AGENTS: [&str; 4] = ["Mozilla/5.0 (X11; Linux)", "curl/8.5.0", "ExampleBot/2.1", "Mozilla/5.0 (Mobile)"];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

fn write_log(random: &mut Random, lines: usize) -> String {
    let mut log = String::new();
    for _ in 0..lines {
        let [a, b, id, millis] = [16, 250, 5000, 90_000].map(|bound| random.below(bound));
        let [first, second] = [(); 2].map(|()| WORDS[random.below(WORDS.len())]);
        let method = ["GET", "GET", "GET", "POST", "DELETE"][random.below(5)];
        let (status, agent) = ([200, 200, 200, 304, 404, 500][random.below(6)], AGENTS[random.below(AGENTS.len())]);
        let seconds = millis as f64 / 1000.0;
        writeln!(log, "10.0.{a}.{b} \"{method} /{first}/{id}/{second}?page={a}\" {status} {seconds:.3} \"{agent}\"").unwrap();
    }
    log
}

fn main() {
    let lines: usize = std::env::args().nth(1).and_then(|count| count.parse().ok()).expect("a number of lines");
    let line = Regex::new(r#"(?m-u)^([\d.]+) "([A-Z]+) ([^ ?"]+)(?:\?([^"]*))?" (\d{3}) ([\d.]+) "([^"]*)"$"#).unwrap();
    let number = Regex::new(r"(?-u)/\d+\b").unwrap();
    let kinds = RegexSet::new([r"(?i-u)bot|spider", r"(?-u)^curl/\d", "Mobile"]).unwrap();

    let (mut random, mut bytes) = (Random(1), 0);
    let mut times = BTreeMap::<String, Vec<f64>>::new();
    let mut visits = HashMap::<String, u64>::new();
    for start in (0..lines).step_by(BATCH) {
        let log = write_log(&mut random, BATCH.min(lines - start));
        let records = line.captures_iter(log.as_bytes()).map(|found| {
            let text = |group| std::str::from_utf8(&found[group]).unwrap();
            json!({
                "client": text(1),
                "request": { "method": text(2), "route": String::from_utf8_lossy(&number.replace_all(&found[3], b"/:id")) },
                "status": text(5).parse::<u32>().unwrap(),
                "seconds": text(6).parse::<f64>().unwrap(),
                "kinds": kinds.matches(&found[7]).into_iter().collect::<Vec<_>>(),
            })
        });
        let text = serde_json::to_string_pretty(&records.collect::<Value>()).unwrap();
        bytes += text.len();
        for record in serde_json::from_str::<Value>(&text).unwrap().as_array().unwrap() {
            *visits.entry(record["client"].as_str().unwrap().into()).or_default() += 1;
            if record["status"] != 404 && record["kinds"].as_array().unwrap().is_empty() {
                let route = format!("{} {}", record["request"]["method"], record["request"]["route"]);
                times.entry(route).or_default().push(record["seconds"].as_f64().unwrap());
            }
        }
    }

    let mut clients: Vec<_> = visits.into_iter().collect();
    clients.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    println!("{bytes} bytes of JSON, {} clients, the busiest {:?}", clients.len(), clients.first());
    for (route, seconds) in times.iter_mut().take(10) {
        seconds.sort_by(f64::total_cmp);
        println!("{route}: {} requests, median {}", seconds.len(), seconds[seconds.len() / 2]);
    }
}

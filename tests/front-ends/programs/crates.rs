//! Exercises the crate that the first argument names.

use std::fmt::Write;

use sha2::Digest;

fn main() {
    let words: Vec<String> = std::env::args().collect();
    let rounds: usize = words[2].parse().unwrap();
    let mut text = String::from("[");
    for at in 0..2000usize {
        let (id, score, day) = (at * at * 7919, at as f64 / 7.0, at % 28 + 1);
        let mail = format!("user{at}@host{}.example", at % 13);
        writeln!(text, r#"{{"id": {id}, "score": {score}, "mail": "{mail}", "seen": "2024-03-{day:02} à midi"}},"#)
            .unwrap();
    }
    text += "null]";
    let sum: usize = match &*words[1] {
        "regex" => {
            let patterns = [r"(\w+)@(\w+)\.example", r"\d{4}-\d\d-\d\d", "midi|host7|absent", r"(?i)SCORE.{3}1\d+"];
            let patterns = patterns.map(|pattern| regex::Regex::new(pattern).unwrap());
            let count = |pattern: &regex::Regex| pattern.captures_iter(&text).map(|found| found[0].len()).sum::<usize>();
            (0..2 * rounds).flat_map(|_| patterns.iter().map(count)).sum()
        }
        "serde_json" => {
            let again = |_| serde_json::from_str::<serde_json::Value>(&text).unwrap().to_string().len();
            (0..2 * rounds).map(again).sum()
        }
        _ => {
            let both = |round: usize| {
                let (short, long) = (sha2::Sha256::digest(&text[round % 8..]), sha2::Sha512::digest(&text[round % 8..]));
                usize::from(short[0]) + usize::from(long[0])
            };
            (0..8 * rounds).map(both).sum()
        }
    };
    println!("{sum}");
}

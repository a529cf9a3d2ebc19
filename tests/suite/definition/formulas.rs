//! Formula syntax. A string is shown to parse as a formula by its fault for reading an unknown
//! stat.

use fastrand::Rng;
use laurels::{Catalog, Definition, Definitions, Rule, Stat, limits};

use crate::support::generate::pick;
use crate::support::*;

/// The faults of a rule that measures by `text`, in a list with one stat.
fn collect_faults(text: &str) -> Vec<String> {
    let achievement = Definition::new("a").trigger(Rule::event("e").amount_from(text));
    match Catalog::new(Definitions::new([Stat::new("known", Rule::event("e"))], [achievement])) {
        Ok(_) => Vec::new(),
        Err(error) => error.faults().iter().map(|fault| fault.message.clone()).collect(),
    }
}

fn reads_the_stat_x(text: &str) -> bool {
    collect_faults(text).iter().any(|fault| fault.starts_with("no stat has the id \"x\""))
}

#[test]
fn a_text_that_does_not_parse_is_a_path() {
    for formula in [
        "stat:x",
        "-stat:x",
        "stat:x?",
        "2*(a+stat:x)/1e-3",
        "stat:x - n",
        "stat:x -n",
        "stat:x-(n)",
        "(é / stat:x)? + 1",
        "stat:x % 2",
        "list.0%stat:x",
        "previous:known - stat:x",
    ] {
        assert!(reads_the_stat_x(formula), "{formula}");
    }
    for path in [
        "my-stat:x",
        "stat:x +",
        "(stat:x",
        "stat:x)",
        "a stat:x",
        "stat:x??",
        "+stat:x",
        "stat:x * ()",
        "stat:x %",
        "stat:",
        "previous:",
        "calendar:no such day",
        "",
    ] {
        assert_eq!(collect_faults(path), [""; 0], "{path}");
    }
    assert_mentions(&collect_faults("stat:x-n")[0], &["\"x-n\""]);
}

#[test]
fn a_formula_past_the_depth_limit_is_refused() {
    let shapes: [fn(usize) -> String; 3] = [
        |levels| format!("stat:x{}", " + 1".repeat(levels)),
        |levels| format!("{}stat:x", "-".repeat(levels)),
        |levels| format!("{}stat:x{}", "(1 * ".repeat(levels), ")".repeat(levels)),
    ];
    for shape in shapes {
        assert!(reads_the_stat_x(&shape(limits::FORMULA_DEPTH - 1)));
        for levels in [limits::FORMULA_DEPTH, 200_000] {
            assert_mentions(&collect_faults(&shape(levels))[0], &["more than 64 operations deep"]);
        }
    }
}

#[test]
fn a_list_with_too_many_terms_is_refused() {
    let thousand_terms = (0..10).fold("n".to_owned(), |half, _| format!("({half}+{half})"));
    let list = (0..limits::FORMULA_TERMS / 1000).map(|id| {
        Definition::new(id.to_string()).trigger(Rule::event("e").max_of(&thousand_terms))
    });
    assert_mentions(Catalog::new(list).unwrap_err(), &["trigger.maxOf", "limit of 500000 terms"]);
}

fn generate_formula(random: &mut Rng, depth: u8) -> String {
    let choice = if depth == 0 { 0 } else { random.u8(0..6) };
    let mut inner = || generate_formula(random, depth.saturating_sub(1));
    match choice {
        0 => pick(
            random,
            &[
                "n",
                "hit-points?",
                "a.b",
                "2.5",
                "é",
                "stat:x",
                "stat:known",
                "calendar:hour",
                "a.0",
                "previous:known",
            ],
        )
        .to_owned(),
        1 => format!("-{}", inner()),
        2 => format!("( {})", inner()),
        _ => [inner(), inner()].join(pick(random, &["+", " - ", " *", "/ ", " % "])),
    }
}

#[test]
fn every_term_of_a_random_formula_is_found_and_no_damage_to_it_panics() {
    for seed in 0..2000 {
        let random = &mut Rng::with_seed(seed);
        let text = format!("1 + {}", generate_formula(random, 5));
        assert_eq!(collect_faults(&text).len(), text.matches("stat:x").count(), "{text}");

        let mut damaged = Vec::from_iter(text.chars());
        for _ in 0..random.u8(1..4) {
            let at = random.usize(..damaged.len());
            damaged[at] = pick(
                random,
                &['(', ')', '-', '?', ':', '.', '%', ' ', '\u{a0}', '\0', '村', '9', 'e'],
            );
        }
        let damaged = String::from_iter(damaged);
        for fault in collect_faults(&damaged) {
            assert!(
                fault.contains("no stat has") || fault.contains("calendar value"),
                "{damaged}: {fault}"
            );
        }
    }
}

//! A definitions file, with its families expanded.

use laurels::{Value, json};

/// Replaces each `{n}` in `template` with the `n` of `row`.
fn instantiate_template(template: &Value, row: &Value) -> Value {
    let n = row["n"].to_string();
    let text = template.to_string().replace("\"{n}\"", &n).replace("{n}", &n);
    let mut copy: Value = text.parse().unwrap();
    copy["family"] = template["id"].clone();
    copy
}

/// The stats and the achievements. The generator's tiers are all of the kind that share a stat.
pub fn expand(file: &Value) -> (Vec<Value>, Vec<Value>) {
    let mut stats = file["stats"].as_array().cloned().unwrap_or_default();
    let mut achievements = Vec::new();
    for written in file.get("achievements").unwrap_or(file).as_array().unwrap() {
        if let Some(rows) = written["each"].as_array() {
            achievements.extend(rows.iter().map(|row| instantiate_template(written, row)));
        } else if let Some(rows) = written["tiers"].as_array() {
            let mut stat = written["trigger"].clone();
            (stat["id"], stat["scope"]) = (written["id"].clone(), written["scope"].clone());
            stats.push(stat);
            let mut before = None;
            for row in rows {
                let mut tier = instantiate_template(written, row);
                tier["trigger"] = json!({ "stat": written["id"], "count": row["n"] });
                if let Some(id) = before.replace(tier["id"].clone()) {
                    tier["revealWhen"] = json!({ "unlocked": [id] });
                }
                achievements.push(tier);
            }
        } else {
            achievements.push(written.clone());
        }
    }
    (stats, achievements)
}

//! The `laurels` command: argument parsing and the subcommands.

mod export;
mod input;
mod table;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use laurels::tools::{Check, Escaped, Played, Replay, ReplayError, Report};
use laurels::{
    BoxError, Catalog, Definition, Definitions, OwedReward, Snapshot, StatEntry, Value, json,
};
use serde::Serialize;

use export::{AssetArgs, ExportArgs, Store};

/// Check and export definitions, replay logs, and explain why an achievement did not unlock.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Report errors in definition files, and warn about valid but probably unintended rules
    Check(CheckArgs),
    /// Replay a log, and print the state of every achievement and stat
    Replay(ReplayArgs),
    /// Explain why one achievement did or did not unlock in a log
    Explain(ExplainArgs),
    /// Print the state of every achievement and stat in a save, without modifying it
    Show(ShowArgs),
    /// Write the files that a store's back office imports
    Export(ExportArgs),
    /// Print the JSON Schema of definition files, for completion in editors
    Schema(SchemaArgs),
}

#[derive(Args)]
struct CheckArgs {
    /// Definition files, checked as one list
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A recorded log, to find events and fields that never occur or have the wrong type
    #[arg(long)]
    log: Option<PathBuf>,
    /// The game's event, reward and condition types, from `GameTypes::write`
    #[arg(long, value_name = "FILE")]
    types: Option<PathBuf>,
    /// A definition file of the previous release, to find changes that affect players; may be
    /// repeated
    #[arg(long, value_name = "OLD")]
    since: Vec<PathBuf>,
    /// Also report what this store would refuse, as `export` does
    #[arg(long, value_name = "NAME")]
    store: Option<Store>,
    #[command(flatten)]
    assets: AssetArgs,
    /// Exit with status 1 on warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct SchemaArgs {
    /// Also complete the game's own names, from a file written by `GameTypes::write`
    #[arg(long, value_name = "FILE")]
    types: Option<PathBuf>,
}

#[derive(Args)]
struct ReplayArgs {
    #[command(flatten)]
    common: CommonArgs,
    /// JSON Lines, or - for standard input
    log: PathBuf,
    /// Start from this save if it exists, and write it at the end
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

#[derive(Args)]
struct ExplainArgs {
    #[command(flatten)]
    common: CommonArgs,
    /// JSON Lines, or - for standard input
    log: PathBuf,
    /// The achievement's id
    id: String,
    /// Start from this save, without modifying it
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

#[derive(Args)]
struct ShowArgs {
    #[command(flatten)]
    common: CommonArgs,
    /// The save file
    save: PathBuf,
}

#[derive(Args)]
struct CommonArgs {
    /// A definition file or a content pack
    definitions: PathBuf,
    /// Another definition file; may be repeated
    #[arg(long, value_name = "FILE")]
    with: Vec<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// A subcommand's standard output, and whether it exits with status 0.
struct CommandOutput {
    text: String,
    is_success: bool,
}

fn main() -> ExitCode {
    let succeed = |text| CommandOutput { text, is_success: true };
    let result = match Cli::parse().command {
        CliCommand::Check(arguments) => run_check(&arguments),
        CliCommand::Replay(arguments) => run_replay(&arguments).map(succeed),
        CliCommand::Explain(arguments) => run_explain(&arguments).map(succeed),
        CliCommand::Show(arguments) => run_show(&arguments).map(succeed),
        CliCommand::Export(arguments) => export::run_export(&arguments),
        CliCommand::Schema(arguments) => run_schema(&arguments).map(succeed),
    };
    let status = result.and_then(|output| match io::stdout().write_all(output.text.as_bytes()) {
        // A broken pipe, as from `| head`, is not an error.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(output.is_success),
    });
    match status {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => {}
        Err(error) => {
            for line in error.to_string().lines() {
                print_diagnostic("error", line);
            }
        }
    }
    ExitCode::FAILURE
}

/// Prints a line to standard error. Unlike `eprintln!`, it does not panic on a closed pipe.
fn print_diagnostic(level: &str, message: &str) {
    let _ = io::stderr().write_all(format!("{level}: {}\n", Escaped(message)).as_bytes());
}

fn to_json_line(value: &impl Serialize) -> Result<String, BoxError> {
    Ok(escape_controls(&serde_json::to_string(value)?) + "\n")
}

/// Escapes the control characters that serde_json does not. It escapes only U+0000 to U+001F, and
/// terminals interpret others too.
fn escape_controls(json: &str) -> String {
    let mut text = String::new();
    for c in json.chars() {
        if c.is_control() && c != '\n' {
            text += &format!("\\u{:04x}", c as u32);
        } else {
            text.push(c);
        }
    }
    text
}

fn run_schema(SchemaArgs { types }: &SchemaArgs) -> Result<String, BoxError> {
    let schema = match types {
        Some(path) => input::load_types(path)?.definitions_schema(),
        None => Definitions::json_schema(),
    };
    Ok(escape_controls(&serde_json::to_string_pretty(&schema)?) + "\n")
}

fn run_check(
    CheckArgs { files, log, types, since, store, assets, deny_warnings, json }: &CheckArgs,
) -> Result<CommandOutput, BoxError> {
    let mut check = Check::files(files);
    if let Some(path) = types {
        check = check.types(&input::load_types(path)?);
    }
    if !since.is_empty() {
        check = check.since(&Catalog::new(Definitions::load_all(since)?)?);
    }
    let mut report = match log {
        Some(log) => input::with_log(log, |log| check.run_with_log(log))?,
        None => check.run(),
    };
    // Definitions that do not load give the same errors in both reports.
    if let Some(Report { errors, warnings, .. }) = assets.check(files, *store) {
        if errors != report.errors {
            report.errors.extend(errors);
        }
        report.warnings.extend(warnings);
    }
    let is_success = report.errors.is_empty() && (report.warnings.is_empty() || !deny_warnings);
    let text = if *json { to_json_line(&report)? } else { report.to_string() };
    Ok(CommandOutput { text, is_success })
}

fn run_replay(ReplayArgs { common, log, save }: &ReplayArgs) -> Result<String, BoxError> {
    let replay = Replay::new(&input::load_catalog(common)?);
    let played = match save {
        Some(save) => replay_on_save(replay, log, save)?,
        None => input::with_log(log, |log| replay.run(log))?,
    };
    for warning in &played.warnings {
        print_diagnostic("warning", &warning.to_string());
    }
    for problem in &played.problems {
        print_diagnostic("warning", problem);
    }
    if !common.json {
        return Ok(table::render(&played, |_| true));
    }
    let mut output = state_to_json(&played.achievements.snapshot());
    output["unlocks"] = json!(played.unlocks);
    output["rewards"] = played.rewards.iter().map(reward_to_json).collect();
    to_json_line(&output)
}

/// Replays `log` onto `save`. Each error is prefixed with the path of the file that caused it.
fn replay_on_save(replay: Replay, log: &Path, save: &Path) -> Result<Played, BoxError> {
    let played = input::with_log(log, |log| match replay.run_on_save(log, save) {
        Ok(played) => Ok(Ok(played)),
        Err(ReplayError::Save(error)) => Ok(Err(error)),
        Err(log_error) => Err(log_error),
    })?;
    played.map_err(|error| input::to_save_error(save, error))
}

fn run_show(ShowArgs { common, save }: &ShowArgs) -> Result<String, BoxError> {
    let (catalog, save) = (input::load_catalog(common)?, input::load_save(save)?);
    let played = Replay::new(&catalog).restore(save.clone()).run(std::io::empty())?;
    if common.json {
        return to_json_line(&state_to_json(&played.achievements.snapshot()));
    }
    let is_saved = |id: &String| save.unlocked_at(id).is_some();
    let has_time = |d: &Definition| is_saved(&d.id) || d.former_ids.iter().any(is_saved);
    Ok(table::render(&played, has_time))
}

fn run_explain(ExplainArgs { common, log, id, save }: &ExplainArgs) -> Result<String, BoxError> {
    let start = save.as_deref().map(input::load_save).transpose()?.unwrap_or_default();
    let catalog = input::load_catalog(common)?;
    let replay = Replay::new(&catalog).restore(start);
    let Some(explanation) = input::with_log(log, |log| replay.explain(log, id))? else {
        let hint = catalog.similar_id(id).map(|similar| format!("; did you mean {similar:?}?"));
        let message = format!("no achievement has the id {id:?}{}", hint.unwrap_or_default());
        return Err(input::to_file_error(&common.definitions, message));
    };
    if common.json { to_json_line(&explanation) } else { Ok(explanation.to_string()) }
}

fn state_to_json(snapshot: &Snapshot) -> Value {
    let ids = snapshot.entries().map(|entry| entry.id);
    let progress = BTreeMap::from_iter(ids.map(|id| (id, snapshot.progress(id))));
    let (stats, totals) = (stats_to_json(snapshot), snapshot.totals());
    let mut state = json!({ "progress": progress, "stats": stats, "totals": totals });
    if snapshot.pools().next().is_some() {
        state["pools"] = json!(Vec::from_iter(snapshot.pools()));
    }
    state
}

fn reward_to_json(OwedReward { achievement_id, reward, .. }: &OwedReward) -> Value {
    json!({ "achievement": achievement_id, "type": reward.kind, "params": reward.params })
}

fn stats_to_json(snapshot: &Snapshot) -> BTreeMap<&str, Value> {
    let number_to_json =
        |n: f64| if n.fract() == 0.0 && n.abs() < 1e15 { json!(n as i64) } else { json!(n) };
    let stat_to_json = |stat: &StatEntry<'_>| {
        let keys = Vec::from_iter(
            stat.keys().into_iter().map(|(key, value)| (key, number_to_json(value))),
        );
        json!({ "value": stat.value.map(number_to_json), "keys": keys })
    };
    snapshot.stats().map(|entry| (entry.definition.id.as_str(), stat_to_json(&entry))).collect()
}

//! `rollout`: watch and steer a Blueprint's way across its fleet.

mod history;
mod status;
mod steer;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::cluster::Cluster;
use crate::follow;
use crate::term::Format;

#[derive(Subcommand)]
pub enum Command {
    /// Show the waves, and who failed or is left out
    Status {
        /// The Blueprint
        blueprint: String,
        #[command(flatten)]
        options: follow::Options,
    },
    /// List the revisions, and how many Platforms run each
    History {
        /// The Blueprint
        blueprint: String,
        /// Show what this revision changed: its number, name or version
        #[arg(long)]
        revision: Option<String>,
        /// Print it as data
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Move no more Platforms
    Pause {
        /// The Blueprint
        blueprint: String,
    },
    /// Undo pause
    Resume {
        /// The Blueprint
        blueprint: String,
    },
    /// Start the wave that awaits approval, or end the present soak
    Promote {
        /// The Blueprint
        blueprint: String,
        /// Refuse unless this is the wave that waits
        #[arg(long)]
        wave: Option<String>,
    },
    /// Go on with a revision that was halted, rolled back or restored
    Retry {
        /// The Blueprint
        blueprint: String,
    },
    /// Put an earlier revision back into the Blueprint
    Undo {
        /// The Blueprint
        blueprint: String,
        /// Its number, name or version; by default the last that proved good
        #[arg(long, value_name = "REVISION")]
        to_revision: Option<String>,
    },
}

pub fn run(command: &Command, cluster: &Cluster) -> Result<ExitCode> {
    match command {
        Command::Status { blueprint, options } => {
            return follow::show::<status::Rollout>(options, cluster, cluster.blueprint(blueprint)?);
        }
        Command::History { blueprint, revision, output } => {
            history::run(cluster, blueprint, revision.as_deref(), *output)
        }
        Command::Pause { blueprint } => steer::pause(cluster, blueprint, true),
        Command::Resume { blueprint } => steer::pause(cluster, blueprint, false),
        Command::Promote { blueprint, wave } => steer::promote(cluster, blueprint, wave.as_deref()),
        Command::Retry { blueprint } => steer::retry(cluster, blueprint),
        Command::Undo { blueprint, to_revision } => steer::undo(cluster, blueprint, to_revision.as_deref()),
    }?;
    Ok(ExitCode::SUCCESS)
}

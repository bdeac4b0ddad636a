//! `odegym export`

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use odegym_agents::policy::export::Pipeline;
use odegym_agents::policy::file;
use odegym_envs::input::{InputError, Place};
use odegym_experiments::store::Error;
use serde_json::json;

use super::{Output, aligned};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// An ONNX model in 64-bit numbers
    Onnx,
    /// One C99 file, which needs only <math.h>
    C,
}

/// Write a policy for use elsewhere, from raw measurements to physical controls
#[derive(Args)]
#[command(after_help = "Example:\n  odegym export my-run/policy.safetensors --format c --out controller.c")]
pub struct Export {
    /// A policy file written by `train` or `run`
    file: PathBuf,
    /// What to write
    #[arg(long)]
    format: Format,
    /// The file to write [default: the policy's, ending in .onnx or .c]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// In C, the function is called NAME_act
    #[arg(long, default_value = "policy")]
    name: String,
}

impl Export {
    pub fn execute(self) -> anyhow::Result<Output> {
        let refuse = |cause| InputError::new(format!("cannot export the policy {}: {cause}", self.file.display()));
        let pipeline = file::read(&self.file).and_then(Pipeline::new).map_err(refuse)?;
        let (ending, bytes) = match self.format {
            Format::Onnx => ("onnx", pipeline.to_onnx()),
            Format::C => {
                let source = pipeline.to_c(&self.name);
                ("c", source.map_err(|cause| Place::whole("--name", &self.name).error(cause))?.into_bytes())
            }
        };
        let path = self.out.clone().unwrap_or_else(|| self.file.with_extension(ending));
        if path.is_file() && file::read(&path).is_ok() {
            return Err(refuse(format!("{} is a policy file; give another `--out`", path.display())).into());
        }
        let is_foreign = |old: Vec<u8>| !String::from_utf8_lossy(&old).contains("odegym");
        if self.out.is_none() && std::fs::read(&path).is_ok_and(is_foreign) {
            return Err(refuse(format!("{} was not written by odegym; give an `--out`", path.display())).into());
        }
        std::fs::write(&path, bytes).map_err(|cause| Error::Write { path: path.clone(), cause })?;

        let (inputs, interface) = (pipeline.inputs(), pipeline.interface());
        let controls: Vec<&str> = interface.controls.iter().map(|control| control.name.as_str()).collect();
        let lines = [
            ("file", path.display().to_string()),
            ("inputs", inputs.join(", ")),
            ("controls", controls.join(", ")),
            ("timing", pipeline.timing()),
        ];
        let object =
            json!({ "file": path.to_string_lossy(), "inputs": inputs, "controls": controls, "hold": interface.hold });
        Ok(Output::new(aligned(&lines), object))
    }
}

#!/bin/bash
# A measured study as a Slurm job:  sbatch deploy/study.sbatch STUDY_DIR [options of autotune sweep]
# Submitting it again, or a requeue, resumes the study. Add your site's partition and card request.
#SBATCH --job-name=autotune
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=08:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=autotune-%j.log
set -euo pipefail

study=${1:?Name the folder of the study, then the options of autotune sweep.}
shift

# Without --exclusive an idle card can be another job's. Then give this job's module ids, as in
#   HABANA_VISIBLE_MODULES=2,3 sbatch ...      (hl-smi -Q index,module_id -f csv lists them)
# autotune keeps to those, binds each engine to its own (HLS_MODULE_ID), and stops if one takes another.
# A `vllm serve` of your own needs HLS_MODULE_ID too: the list alone does not pick its card.
# Some sites' prologs export HABANA_VISIBLE_DEVICES, whose indexes are translated here.
if [[ -z ${HABANA_VISIBLE_MODULES+set} && ${HABANA_VISIBLE_DEVICES:-all} != all ]]; then
    HABANA_VISIBLE_MODULES=$(hl-smi -Q index,module_id -f csv |
        awk -F', *' -v given=",${HABANA_VISIBLE_DEVICES// /}," 'index(given, "," $1 ",") { print $2 }' |
        sort -n | paste -sd,)
    export HABANA_VISIBLE_MODULES
fi

# Recipe caches need a local disk. The study's own folder can be on NFS.
export TMPDIR=${SLURM_TMPDIR:-${TMPDIR:-/tmp}}

# exec, so that Slurm's warning reaches autotune, which then stops its engines and keeps every finished trial.
exec autotune sweep --mode measure --study "$study" "$@"

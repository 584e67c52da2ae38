#!/usr/bin/env bash
# Runs ./matrix.yaml on Slurm. Start it on the login node, with the cluster's kinds of GPU: ./slurm.sh a100 h100
# SBATCH_PARTITION, SBATCH_ACCOUNT and the like reach every job.
set -euo pipefail
: "${1:?name at least one kind of GPU, as sinfo -o %G lists them}"
shards=${SHARDS:-2}
# The results and the cache (KNOWNGOOD_CACHE) must be on a disk that all nodes share.
export RESULTS=${RESULTS:-$HOME/knowngood}
mkdir -p "$RESULTS"
# Name an earlier NIGHT to finish it.
NIGHT=${NIGHT:-$(mktemp -d "$RESULTS/$(date +%F)-XXXX")}
# With one pipeline for all tasks, `merge` takes a requeued one for part of the same night.
export NIGHT KNOWNGOOD_PIPELINE=$NIGHT

# Compute nodes often have no network.
knowngood fetch --runtime apptainer --any-runner

after=afterany
for kind in "$@"; do
    # An empty folder tells `merge` of a task that never started.
    for shard in $(seq "$shards"); do mkdir -p "$NIGHT/$kind-$shard"; done
    # Without `exec`, a time limit would end the job before knowngood has stored its results.
    job=$(sbatch --parsable --job-name knowngood --array "1-$shards" --requeue --open-mode append \
        --gpus-per-node "$kind:1" --cpus-per-task 4 --mem 16G --time 2:00:00 --output "$NIGHT/$kind-%a.log" \
        --wrap "exec knowngood run --runtime apptainer --locked --offline --resume --require-gpu \
            --shard \$SLURM_ARRAY_TASK_ID/$shards --out \"\$NIGHT/$kind-\$SLURM_ARRAY_TASK_ID\"")
    after+=:${job%;*}
done

sbatch --job-name knowngood-merge --dependency "$after" --time 0:30:00 --output "$NIGHT/merge.log" \
    --wrap 'exec knowngood merge "$NIGHT"/*/ --baseline "$RESULTS/site" --out "$RESULTS/site"'
echo "The logs go to $NIGHT, and the page to $RESULTS/site/index.html."

#!/usr/bin/env bash
# Runs every real client under reins run, against a scripted provider on loopback.
# Needs Go, npm, and micromamba or uv. Clients are installed in $REINS_CLIENTS, by
# default clients/.installed. Arguments go to go test, such as: -run /codex
set -euo pipefail
cd "$(dirname "$0")"
export REINS_CLIENTS="${REINS_CLIENTS:-$PWD/.installed}"

if [ ! -d "$REINS_CLIENTS/node/node_modules" ]; then
	npm install --prefix "$REINS_CLIENTS/node" --no-audit --no-fund --ignore-scripts --loglevel=error \
		openai@7.60.0 @anthropic-ai/sdk@1.10.0 ai@7.0.185 @ai-sdk/openai@4.0.118 zod@4 tsx@4 \
		@anthropic-ai/claude-code@2.1.328 @openai/codex@0.169.0
fi

python_env() {
	local dir="$REINS_CLIENTS/$1"
	shift
	if [ -x "$dir/bin/python" ]; then
		return
	elif command -v micromamba >/dev/null; then
		micromamba create -q -y -p "$dir" -c conda-forge "$@"
	else
		uv venv -q "$dir" && uv pip install -q --python "$dir/bin/python" "$@"
	fi
}
python_env py openai==2.29.0 anthropic==1.4.0 openai-agents==0.10.5
python_env langgraph langgraph==1.1.3 langchain-openai==1.1.11 # it conflicts with openai-agents

go test -count=1 -timeout 30m -v "$@" .

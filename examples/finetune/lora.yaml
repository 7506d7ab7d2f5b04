# From this folder:
#   hf download HuggingFaceTB/SmolLM2-135M-Instruct config.json model.safetensors tokenizer.json tokenizer_config.json --local-dir smollm2
#   paddleformers-cli train lora.yaml
device: opencl
model_name_or_path: smollm2
download_hub: huggingface
fine_tuning: lora

train_dataset_type: erniekit
train_dataset_path: facts.jsonl
train_dataset_prob: "1.0"
eval_dataset_path: facts.jsonl
packing: true
max_seq_len: 256

do_train: true
output_dir: lora
max_steps: 30
per_device_train_batch_size: 1
learning_rate: 1.0e-3
logging_steps: 1
disable_tqdm: false

"""`framework_training.py FRAMEWORK FOLDER` trains a tiny model on Gloo, and saves its weights."""

import sys

import torch
import torch.distributed as dist


def with_trainer(folder):
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=50, num_hidden_layers=2, **sizes))
    data = [{"input_ids": row, "labels": row} for row in torch.randint(50, (18, 8))]
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        ddp_backend="gloo",
        max_steps=4,
        per_device_train_batch_size=2,
        learning_rate=0.01,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data)

    def train():
        trainer.train()
        return trainer.evaluate()["eval_loss"]

    return model, train


def with_lightning(folder):
    import lightning

    class Regression(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            layers = torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)
            self.layers = torch.nn.Sequential(*layers)

        def training_step(self, batch):
            loss = torch.nn.functional.mse_loss(self.layers(batch[:, 1:]), batch[:, :1])
            self.log("loss", loss, sync_dist=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    model, data = Regression(), torch.utils.data.DataLoader(torch.randn(16, 9), batch_size=2)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=2,
        default_root_dir=folder,
        logger=False,
        enable_progress_bar=False,
    )

    def train():
        trainer.fit(model, data)
        return trainer.callback_metrics["loss"].item()

    return model, train


def plait_calls():
    """How many calls the default group has served, or None if it is not Plait's."""
    import plait.torch

    try:
        plait.torch.communicator()
    except plait.ArgumentError:
        return None
    return dist.group.WORLD._get_sequence_number_for_group()


def main(framework, folder):
    torch.manual_seed(0)
    model, train = {"trainer": with_trainer, "lightning": with_lightning}[framework](folder)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    outcome = {"loss": train(), "before": before, "after": model.state_dict()}
    outcome |= {"backend": str(dist.get_backend()), "plait_calls": plait_calls()}
    torch.save(outcome, f"{folder}/{dist.get_rank()}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])

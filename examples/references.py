"""The models of resnet50.py and distilgpt2.py as `transformers` implements them, as functions of ndarrays."""

import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def resnet50(source="microsoft/resnet-50"):
    model = transformers.ResNetForImageClassification.from_pretrained(source).eval()

    @torch.inference_mode()
    def classify(images):
        return model(torch.from_numpy(images)).logits.numpy()

    return classify


def distilgpt2(source="distilbert/distilgpt2"):
    model = transformers.GPT2LMHeadModel.from_pretrained(source).eval()

    @torch.inference_mode()
    def generate(tokens, max_new_tokens):
        prompt = torch.from_numpy(tokens)[None]
        mask = torch.ones_like(prompt)
        return model.generate(
            prompt, attention_mask=mask, max_new_tokens=int(max_new_tokens), do_sample=False
        )[0].numpy()

    return generate

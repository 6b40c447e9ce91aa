"""The ICS paper's user study: can people predict the model, and do explanations help them?"""
